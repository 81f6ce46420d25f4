"""Settings, measurements, results and what a job discloses. Every layer above shares these."""
