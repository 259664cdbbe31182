"""Why a fact holds or is missing, and why an element has its value."""

from tldb.why.explanation import Explanation
from tldb.why.questions import why, why_element

__all__ = ["Explanation", "why", "why_element"]
