mode: offline
project: scd
entity: null
group: null
name: null
