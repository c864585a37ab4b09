name: screen-time
version: 1.0.0
description: Tools for the day-review workflow, which answer from days.json beside this file.
provides_tools: [screen_time, chrome_history, bilibili_history]
