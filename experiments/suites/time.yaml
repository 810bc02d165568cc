# For the public mcp-server-time. None of these zones has daylight saving time, so the answers hold on any date.

- id: kolkata-to-tokyo
  prompt: A call is at 09:15 in Kolkata. What time is that in Tokyo? Answer as HH:MM on a 24-hour clock.
  check:
    regex: '(?:^|[^:\d+-])12:45'
    called: {tool: convert_time, arguments: {time: "09:15"}}
  scripts:
    - - convert_time: {source_timezone: Asia/Kolkata, time: "09:15", target_timezone: Asia/Tokyo}

- id: utc-to-kathmandu
  prompt: A satellite passes at 06:20 UTC. What do clocks in Kathmandu show then? Answer as HH:MM on a 24-hour clock.
  check:
    regex: '(?:^|[^:\d+-])12:05'
    called: {tool: convert_time, arguments: {time: "06:20"}}
  scripts:
    - - convert_time: {source_timezone: UTC, time: "06:20", target_timezone: Asia/Kathmandu}

- id: honolulu-to-nairobi
  prompt: A stream starts at 19:40 in Honolulu. When does it start for a viewer in Nairobi? Answer as HH:MM on a 24-hour clock.
  check:
    regex: '(?:^|[^:\d+-])08:40'
    called: {tool: convert_time, arguments: {time: "19:40"}}
  scripts:
    - - convert_time: {source_timezone: Pacific/Honolulu, time: "19:40", target_timezone: Africa/Nairobi}

- id: darwin-to-bogota
  prompt: A shift ends at 17:00 in Darwin. What time is it then in Bogotá? Answer as HH:MM on a 24-hour clock.
  check:
    regex: '(?:^|[^:\d+-])02:30'
    called: {tool: convert_time, arguments: {time: "17:00"}}
  scripts:
    - - convert_time: {source_timezone: Australia/Darwin, time: "17:00", target_timezone: America/Bogota}

- id: yangon-to-reykjavik
  prompt: A market opens at 09:30 in Yangon. What is the time in Reykjavik at that moment? Answer as HH:MM on a 24-hour clock.
  check:
    regex: '(?:^|[^:\d+-])03:00'
    called: {tool: convert_time, arguments: {time: "09:30"}}
  scripts:
    - - convert_time: {source_timezone: Asia/Yangon, time: "09:30", target_timezone: Atlantic/Reykjavik}

- id: dubai-to-singapore
  prompt: A flight leaves Dubai at 22:55. What time is that in Singapore? Answer as HH:MM on a 24-hour clock.
  check:
    regex: '(?:^|[^:\d+-])02:55'
    called: {tool: convert_time, arguments: {time: "22:55"}}
  scripts:
    - - convert_time: {source_timezone: Asia/Dubai, time: "22:55", target_timezone: Asia/Singapore}
