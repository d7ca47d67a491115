"""Rules and a call's footprint give allow, ask or deny."""
