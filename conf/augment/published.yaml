turns_and_flips: true
crop: null
swap_dates: false
mix: 0
colour_jitter: 0
transforms: []
