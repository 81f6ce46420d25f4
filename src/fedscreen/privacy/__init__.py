"""The rules on what may open: disclosures, guards, noise and digits."""
