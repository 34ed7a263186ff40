turns_and_flips: true
crop: null
swap_dates: false
colour_jitter: 0
