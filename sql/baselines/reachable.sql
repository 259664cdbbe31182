WITH RECURSIVE reached(y) AS (
    SELECT dst FROM edges WHERE src = 1
    UNION
    SELECT edges.dst FROM reached JOIN edges ON edges.src = reached.y
)
SELECT y FROM reached
