"""The monitor: limits, arming, fallback and change detection."""
