"""Every check on deliveries, rule files, models and lists. `registry.py` names them all."""
