turns_and_flips: true
crop: null
