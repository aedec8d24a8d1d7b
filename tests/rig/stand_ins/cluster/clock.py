"""The stand-ins' time, which a test can skip."""

import time


class Clock:
    def __init__(self):
        self._skipped = 0
        # The earliest moment that somebody waits for, or None.
        self.alarm = None

    def now(self):
        return time.monotonic() + self._skipped

    def has_reached(self, moment):
        """Sets the alarm where it has not."""
        if self.now() >= moment:
            return True
        self.alarm = min(moment, self.alarm or moment)
        return False

    def is_ringing(self):
        return self.alarm is not None and self.now() >= self.alarm

    def skip_to_alarm(self):
        self._skipped += max(0, self.alarm - self.now())
