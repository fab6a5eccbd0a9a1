"""What every reranker answers."""

from abc import ABC, abstractmethod

from longtail.outputs.choice import Choice
from longtail.outputs.places import Lists


class Reranker(ABC):
    """The cut that follows the rerankers skips repeated items, and items that break a cap."""

    def depth(self, n: int) -> int:
        """Return how many of the model's candidates it needs for lists of this length."""
        return n

    @abstractmethod
    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        """Return the candidates in their new order, without gaps. The choice must permit any that it adds."""
