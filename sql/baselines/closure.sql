WITH RECURSIVE path(x, y) AS (
    SELECT src, dst FROM edges
    UNION
    SELECT path.x, edges.dst FROM path JOIN edges ON edges.src = path.y
)
SELECT x, y FROM path
