WITH RECURSIVE live(var, point) AS (
    SELECT var, point FROM var_used_at
    UNION
    SELECT live.var, cfg_edge.point1
    FROM live JOIN cfg_edge ON cfg_edge.point2 = live.point
    ANTI JOIN var_defined_at defined ON defined.var = live.var AND defined.point = cfg_edge.point1
)
SELECT var, point FROM live
