"""The two ends of a job: who may ask what, how they meet, and what each keeps on record."""
