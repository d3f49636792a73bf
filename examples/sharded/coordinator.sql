-- The coordinator holds no rows. The psql variables east and west are the shards' hosts.

CREATE EXTENSION postgres_fdw;

-- "extensions" lets sbl's functions run on a shard, and async_capable lets the shards work at once.
CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host :'east', dbname 'postgres', extensions 'sbl', async_capable 'on', batch_size '1000');
CREATE SERVER west FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host :'west', dbname 'postgres', extensions 'sbl', async_capable 'on', batch_size '1000');
CREATE USER MAPPING FOR CURRENT_USER SERVER east;
CREATE USER MAPPING FOR CURRENT_USER SERVER west;

CREATE TABLE trips (
    city text NOT NULL,
    vehicle text,
    distance float8,
    stops float8,
    rain float8,
    driver_age float8,
    minutes float8
) PARTITION BY LIST (city);
CREATE FOREIGN TABLE trips_east PARTITION OF trips FOR VALUES IN ('Boston', 'Miami')
    SERVER east OPTIONS (table_name 'trips');
CREATE FOREIGN TABLE trips_west PARTITION OF trips FOR VALUES IN ('Denver', 'Seattle')
    SERVER west OPTIONS (table_name 'trips');

CREATE TABLE trip_stats (city text NOT NULL, stats sbl_stats) PARTITION BY LIST (city);
CREATE FOREIGN TABLE trip_stats_east PARTITION OF trip_stats FOR VALUES IN ('Boston', 'Miami')
    SERVER east OPTIONS (table_name 'trip_stats');
CREATE FOREIGN TABLE trip_stats_west PARTITION OF trip_stats FOR VALUES IN ('Denver', 'Seattle')
    SERVER west OPTIONS (table_name 'trip_stats');

-- A shard runs an aggregate only under this setting, and only if it groups by the partition key.
ALTER DATABASE :"DBNAME" SET enable_partitionwise_aggregate = on;

CREATE VIEW array_form AS
SELECT sbl_solve(sbl_merge(stats), '{"names": ["distance", "stops", "rain", "driver_age"]}') AS m
FROM (SELECT sbl_stats_agg(ARRAY[distance, stops, rain, driver_age], minutes) AS stats
      FROM trips GROUP BY city) cities;

CREATE VIEW row_form AS SELECT sbl_solve(sbl_merge(stats)) AS m FROM trip_stats;
