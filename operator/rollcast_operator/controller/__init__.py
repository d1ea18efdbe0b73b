"""The driver: watches, the work queue, API calls and the Lease. The decisions are in `plan`."""
