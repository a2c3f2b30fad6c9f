"""A server's /metrics, read as Prometheus reads them."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, client):
        response = client.get("/metrics")
        assert response.status_code == 200, response.text
        self.text = response.text
        self.samples = [
            each for family in text_string_to_metric_families(self.text) for each in family.samples
        ]

    def __call__(self, name, **labels):
        """The sum of the samples that have these labels."""
        found = [
            sample.value
            for sample in self.samples
            if sample.name == f"nextpick_{name}" and labels.items() <= sample.labels.items()
        ]
        assert found, f"no {name} with {labels}"
        return sum(found)
