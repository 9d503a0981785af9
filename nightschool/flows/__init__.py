"""The night and its neighbours. Steps are plain functions: Prefect only wraps, schedules and shows them."""
