_target_: mine.Sort
size: 100000
