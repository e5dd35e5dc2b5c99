"""This package answers what a referrer asks: reference organs, places in the body, volume rules and follow-up."""
