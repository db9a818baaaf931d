_target_: mine.Queued
