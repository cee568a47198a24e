"""The script that Streamlit runs for every page view. `tracker dashboard` starts it."""

from tracker_dashboard.shell import draw

draw()
