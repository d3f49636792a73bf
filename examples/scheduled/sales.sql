-- Invented sales: 200 a day in each of two stores. Temperature matters for the first two weeks;
-- then a new channel opens, and discounts start to matter.
CREATE PROCEDURE sell(first_day int, last_day int) LANGUAGE sql
BEGIN ATOMIC
    SELECT setseed(first_day / 100.0);
    INSERT INTO sales (store, day, channel, price, discount, temperature, shelf, units)
    SELECT store, date '2024-12-31' + n, channel, price, discount, temperature, shelf,
           60 - 2 * price + 3 * (random() + random() + random())
           + CASE WHEN n <= 14 THEN 0.1 * temperature ELSE 20 * discount END
           + CASE channel WHEN 'app' THEN 4 ELSE 0 END
    FROM (SELECT store, n,
                 (ARRAY['shop', 'phone', 'app'])[1 + floor(random() * (2 + (n > 14)::int))] AS channel,
                 5 + 5 * random() AS price, 0.3 * random() AS discount,
                 25 * random() AS temperature, ceil(5 * random()) AS shelf
          FROM generate_series(first_day, last_day) n, unnest(ARRAY['north', 'south']) store,
               generate_series(1, 200)) drawn;
END;
