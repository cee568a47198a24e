"""The one home of a series' statistics, with no I/O. history/, failures/ and compare/ all ask here.

| Question | Module |
|---|---|
| Is it a breakage? | `breakages.py` |
| Is it a flake? | `flakes.py`, of what the breakages leave |
| How noisy is it? | `noise.py`; `past_noise.py` splits that between processes and runs |
| Is a value an outlier? | `outliers.py` |
| Where did its level change? | `detect/` |
| Is a case missing? | `missing.py` |
| Which device or node ran it? | `devices.py` |
"""
