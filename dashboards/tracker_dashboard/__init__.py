"""The dashboard. It is loaded by path, and is the only user of Streamlit."""
