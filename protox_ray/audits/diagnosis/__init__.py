"""Why an agent that works at home fails here. Statistics propose faults, and play judges them."""
