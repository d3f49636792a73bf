-- Adds :rows invented trips. Only Seattle has ferries, so the shards meet different levels.
INSERT INTO trips
SELECT *, 4 + 2.5 * distance + 1.5 * stops + 6 * (random() + random())
          + CASE vehicle WHEN 'bike' THEN 5 WHEN 'ferry' THEN 12 ELSE 0 END
          + CASE city WHEN 'Boston' THEN 3 ELSE 0 END
FROM (SELECT (ARRAY['Boston', 'Miami', 'Denver', 'Seattle'])[1 + i % 4] AS city,
             CASE WHEN i % 20 = 3 THEN 'ferry' WHEN random() < 0.3 THEN 'bike' ELSE 'car' END AS vehicle,
             20 * random() AS distance, floor(4 * random()) AS stops, random() AS rain,
             20 + floor(45 * random()) AS driver_age
      FROM generate_series(1, :rows) i) drawn;
