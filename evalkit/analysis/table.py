"""The DataFrame that `evalkit.compare` returns. Anything derived from it is an ordinary one."""

import pandas as pd

NEVER_POOLED = ("study", "driver", "model", "client")
MAIN_COLUMNS = ("variant", "metric", "tasks", "difference", "low", "high", "p", "p_adjusted", "verdict")
SUITE_COLUMNS = ("suite_low", "suite_high", "suite_p", "suite_p_adjusted", "suite_verdict")
_SHOWN = ("variant", "metric", "tasks", "suite_verdict", "difference", "suite_low", "suite_high", "verdict")


class ComparisonTable(pd.DataFrame):  # type: ignore[misc]
    def _repr_html_(self) -> str:
        """In a notebook: the main columns and each verdict's words in full, where pandas would cut out the middle."""
        keys = [key for key in NEVER_POOLED if key in self and self[key].nunique(dropna=False) > 1]
        main = self.filter([*keys, *_SHOWN, "explanation"])
        table = main.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="–")
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'
