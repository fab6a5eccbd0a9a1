"""This module names every group of features."""

from longtail.models.blend.features.base import FeatureGroup
from longtail.models.blend.features.calendar import Calendar, PeerVotes
from longtail.models.blend.features.counts import Popularity, Trend
from longtail.models.blend.features.events import Events
from longtail.models.blend.features.graph import Closeness, Paths, Spectrum
from longtail.models.blend.features.habits import Habits
from longtail.models.blend.features.scores import Confidence, PredictedRating, Scores

FEATURES: dict[str, type[FeatureGroup]] = {
    "scores": Scores,
    "confidence": Confidence,
    "popularity": Popularity,
    "trend": Trend,
    "rating": PredictedRating,
    "closeness": Closeness,
    "spectrum": Spectrum,
    "paths": Paths,
    "events": Events,
    "calendar": Calendar,
    "peers": PeerVotes,
    "habits": Habits,
}
