"""Building blocks for computing on two parties' secrets. Each file holds both roles.

Every claim of privacy here and in `protocols` is for parties that run this code unchanged and study
all that they see (semi-honest). Neither can check the other's private inputs, so an initiator that
changed its program could scale the noise away and pass over the guards. Timing is not hidden.
"""
