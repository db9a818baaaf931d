_target_: mine.SlowDevice
threads: 1
