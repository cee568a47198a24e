"""Timers, pacing, rounds and the card's sensors."""
