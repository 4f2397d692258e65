"""Phoenix, MLflow and Langfuse: a profile, how to post scores and how to fetch traces."""
