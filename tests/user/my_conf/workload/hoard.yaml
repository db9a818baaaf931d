_target_: mine.Hoard
held: 50
spike: 200
