"""Work that happens later: background tasks and timetables."""
