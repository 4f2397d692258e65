"""The route from a provider to a destination: sampling, policy, encoding and transport."""
