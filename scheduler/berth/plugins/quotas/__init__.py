"""ElasticQuotas."""
