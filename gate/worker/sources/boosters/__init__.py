"""XGBoost and LightGBM. Their adapters share what is in `source`."""
