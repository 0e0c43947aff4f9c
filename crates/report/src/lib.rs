//! Scaling-law results as one offline HTML page with SVG plots.
