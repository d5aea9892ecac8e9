"""The functions of MySQL and MariaDB that compute from their arguments and touch nothing else."""

_AGGREGATES = """
    any_value avg bit_and bit_or bit_xor count cume_dist dense_rank first_value group_concat
    grouping json_arrayagg json_objectagg lag last_value lead max median min nth_value ntile
    percent_rank percentile_cont percentile_disc rank row_number std stddev stddev_pop stddev_samp
    sum var_pop var_samp variance
"""
_GENERAL = """
    binary cast charset coalesce coercibility collation convert database decode_oracle default
    greatest if ifnull interval isnull least match nullif nvl nvl2 row schema version
"""
_NUMBERS = """
    abs acos asin atan atan2 bin bit_count ceil ceiling conv cos cot crc32 crc32c degrees exp floor
    format format_bytes ln log log10 log2 mod oct pi pow power radians rand round sign sin sqrt tan
    to_number trunc truncate
"""
_TEXT = """
    ascii bin_to_uuid bit_length char char_length character_length chr concat concat_ws elt
    export_set extractvalue field find_in_set from_base64 hex inet6_aton inet6_ntoa inet_aton
    inet_ntoa insert instr is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6 is_uuid lcase left length
    lengthb locate lower lpad ltrim make_set md5 mid natural_sort_key octet_length ord position
    quote regexp_instr regexp_like regexp_replace regexp_substr repeat replace reverse right rpad
    rtrim sformat sha sha1 sha2 soundex space strcmp substr substring substring_index to_base64
    to_char trim ucase uncompress uncompressed_length unhex upper uuid uuid_to_bin weight_string
"""
_DATES = """
    add_months adddate addtime convert_tz curdate current_date current_time current_timestamp
    curtime date date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear
    extract from_days from_unixtime get_format hour last_day localtime localtimestamp makedate
    maketime microsecond minute month monthname now period_add period_diff quarter sec_to_time
    second str_to_date subdate subtime sysdate time time_format time_to_sec timediff timestamp
    timestampadd timestampdiff to_days to_seconds unix_timestamp utc_date utc_time utc_timestamp
    week weekday weekofyear year yearweek
"""
_JSON = """
    json_array json_array_append json_array_insert json_array_intersect json_compact json_contains
    json_contains_path json_depth json_detailed json_equals json_exists json_extract json_insert
    json_keys json_length json_loose json_merge json_merge_patch json_merge_preserve json_normalize
    json_object json_overlaps json_pretty json_query json_quote json_remove json_replace json_search
    json_set json_storage_size json_table json_type json_unquote json_valid json_value
"""
_SPATIAL = """
    linestring mbrcontains mbrintersects mbrwithin point polygon st_area st_asbinary st_asgeojson
    st_astext st_aswkt st_buffer st_centroid st_contains st_crosses st_disjoint st_distance
    st_distance_sphere st_envelope st_equals st_geohash st_geometrytype st_geomfromgeojson
    st_geomfromtext st_intersection st_intersects st_isvalid st_latitude st_length st_longitude
    st_numpoints st_overlaps st_pointfromtext st_srid st_touches st_transform st_union st_within
    st_x st_y
"""

FUNCTIONS = frozenset(
    (_AGGREGATES + _GENERAL + _NUMBERS + _TEXT + _DATES + _JSON + _SPATIAL).split()
)
