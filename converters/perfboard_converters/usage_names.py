"""The group, name and unit of the counters that a run's memory and stalls become."""

TARGET_MEMORY, BOARD_MEMORY, PRESSURE = "Target memory", "Board memory", "Pressure"

TARGET_ANONYMOUS = (TARGET_MEMORY, "anonymous", "B")
TARGET_RESIDENT = (TARGET_MEMORY, "resident", "B")
BOARD_USED = (BOARD_MEMORY, "used", "B")
MEMORY_STALLS = (PRESSURE, "memory", "%")

# Shares of the board's memory, to a tenth of a percent. The first release stored only these.
TARGET_PERCENT = ("Memory share", "process", "%")
BOARD_PERCENT = ("Memory", "Usage", "%")
PERCENT_GROUPS = (TARGET_PERCENT[0], BOARD_PERCENT[0])
