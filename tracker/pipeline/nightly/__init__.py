"""`tracker schedule`: keeps the trunk measured, and follows up what the results suggest."""
