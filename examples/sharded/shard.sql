-- What each shard holds.

CREATE EXTENSION sbl;

CREATE TABLE trips (
    city text NOT NULL,
    vehicle text,
    distance float8,
    stops float8,
    rain float8,
    driver_age float8,
    minutes float8
);

-- postgres_fdw does not send a whole-row argument to a shard, so the row form goes in a view.
CREATE VIEW trip_stats AS
SELECT city, sbl_stats_agg(t, 'minutes') AS stats FROM trips t GROUP BY city;
