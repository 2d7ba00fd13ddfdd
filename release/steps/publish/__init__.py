"""From a passed run to every destination: freeze, stage, reveal."""
