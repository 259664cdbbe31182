WITH RECURSIVE same(x, y) AS (
    SELECT a.dst, b.dst FROM edges a JOIN edges b ON a.src = b.src AND a.dst <> b.dst
    UNION
    SELECT a.dst, b.dst FROM same JOIN edges a ON a.src = same.x JOIN edges b ON b.src = same.y
)
SELECT x, y FROM same
