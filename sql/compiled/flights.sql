-- Generated from examples/flights.tl by `make sql`.
WITH "Test" AS (
  SELECT DISTINCT
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  WHERE
    t1."month" > 9
), "Weight" AS (
  SELECT
    CAST("x0" AS TEXT) AS "x0",
    CAST("value" AS DOUBLE) AS "value"
  FROM (VALUES
    ('airline was backed up two hours before', 0.0e0),
    ('airport was backed up two hours before', 0.0e0),
    ('any flight', 0.0e0),
    ('leaves before 9:00', 0.0e0),
    ('leaves from 15:00 on', 0.0e0),
    ('plane has under 100 seats', 0.0e0),
    ('rain or snow an hour before', 0.0e0),
    ('same flight was late a week before', 0.0e0),
    ('visibility under 3 miles an hour before', 0.0e0)) AS "given"("x0", "value")
), "AirportHeld" AS (
  SELECT
    t1."origin" AS "o",
    t1."time_hour" AS "t",
    AVG(CAST(NOT COALESCE(t1."dep_delay" <= 15, FALSE) AS DOUBLE)) AS "value"
  FROM "flights" AS t1
  WHERE
    (
      NOT COALESCE(t1."dep_delay" <= 15, FALSE)
    ) IS NOT NULL
  GROUP BY
    1,
    2
), "AirportBackedUp" AS (
  SELECT
    t1."o",
    t1."t"
  FROM "AirportHeld" AS t1
  WHERE
    (
      t1."value" > 0.3e0 AND NOT ISNAN(t1."value")
    )
), "AirlineHeld" AS (
  SELECT
    t1."carrier" AS "c",
    t1."time_hour" AS "t",
    AVG(CAST(NOT COALESCE(t1."dep_delay" <= 15, FALSE) AS DOUBLE)) AS "value"
  FROM "flights" AS t1
  WHERE
    (
      NOT COALESCE(t1."dep_delay" <= 15, FALSE)
    ) IS NOT NULL
  GROUP BY
    1,
    2
), "AirlineBackedUp" AS (
  SELECT
    t1."c",
    t1."t"
  FROM "AirlineHeld" AS t1
  WHERE
    (
      t1."value" > 0.3e0 AND NOT ISNAN(t1."value")
    )
), "Holds" AS (
  SELECT DISTINCT
    'any flight' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  UNION ALL
  SELECT DISTINCT
    'leaves before 9:00' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  WHERE
    t1."hour" < 9
  UNION ALL
  SELECT DISTINCT
    'leaves from 15:00 on' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  WHERE
    t1."hour" >= 15
  UNION ALL
  SELECT DISTINCT
    'plane has under 100 seats' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  JOIN "planes" AS t2
    ON t2."tailnum" = t1."tailnum"
  WHERE
    t2."seats" < 100
  UNION ALL
  SELECT DISTINCT
    'rain or snow an hour before' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  JOIN "weather" AS t2
    ON t2."origin" = t1."origin"
  WHERE
    t2."time_hour" = CAST(t1."time_hour" - INTERVAL '1' HOUR AS TIMESTAMP)
    AND (
      t2."precip" > 0 AND NOT ISNAN(t2."precip")
    )
  UNION ALL
  SELECT DISTINCT
    'visibility under 3 miles an hour before' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  JOIN "weather" AS t2
    ON t2."origin" = t1."origin"
  WHERE
    t2."time_hour" = CAST(t1."time_hour" - INTERVAL '1' HOUR AS TIMESTAMP)
    AND t2."visib" < 3
  UNION ALL
  SELECT DISTINCT
    'airport was backed up two hours before' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  JOIN "AirportBackedUp" AS t2
    ON t2."o" = t1."origin"
  WHERE
    t2."t" = CAST(t1."time_hour" - INTERVAL '2' HOUR AS TIMESTAMP)
  UNION ALL
  SELECT DISTINCT
    'airline was backed up two hours before' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  JOIN "AirlineBackedUp" AS t2
    ON t2."c" = t1."carrier"
  WHERE
    t2."t" = CAST(t1."time_hour" - INTERVAL '2' HOUR AS TIMESTAMP)
  UNION ALL
  SELECT DISTINCT
    'same flight was late a week before' AS "x0",
    t1."carrier" AS "c",
    t1."flight" AS "n",
    t1."time_hour" AS "t"
  FROM "flights" AS t1
  JOIN "flights" AS t2
    ON t2."carrier" = t1."carrier" AND t2."flight" = t1."flight"
  WHERE
    t2."time_hour" = CAST(t1."time_hour" - INTERVAL '7' DAY AS TIMESTAMP)
    AND t2."arr_delay" > 15
), "Score" AS (
  SELECT
    t2."c",
    t2."n",
    t2."t",
    SUM(t1."value") AS "value"
  FROM "Weight" AS t1
  JOIN "Holds" AS t2
    ON t2."x0" = t1."x0"
  GROUP BY
    1,
    2,
    3
), "Prediction" AS (
  SELECT
    t1."c",
    t1."n",
    t1."t",
    1 / (
      1 + EXP(-COALESCE(t2."value", 0))
    ) AS "value"
  FROM "Test" AS t1
  LEFT JOIN "Score" AS t2
    ON t2."c" = t1."c" AND t2."n" = t1."n" AND t2."t" = t1."t"
)
SELECT
  "c" AS "carrier",
  "n" AS "flight",
  "t" AS "time",
  "value"
FROM "Prediction" AS answer;
