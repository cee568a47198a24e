"""What a call launches on the GPU, reduced to a hash that only a change of code or launch can alter.

`take.py` records a call twice and keeps what is stable. `cupti.py` sees every launch on NVIDIA's cards, which
`driver_calls.py` decodes, and `triton_hook.py` sees Triton's on any.
The node measures only briefly where two sides agree.
"""
