"""Everything that uses Prefect: the flows, the schedule, the approval form, and the server that shows them."""
