# For the experiment time_server.
overrides:
  convert_time:
    name: time_in_other_zone
    description: What a clock shows in one time zone when it shows a given time in another.
    instructions: Use this for every time zone question; do not work out offsets yourself.
    parameters:
      time:
        description: The known time, as HH:MM on a 24-hour clock.
  get_current_time:
    visible: false
