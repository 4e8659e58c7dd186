-- One protocol can bring money by several rails: MPP does by Base, by Tempo and by card.
ALTER TABLE settlements ADD network text;

UPDATE settlements SET network = convert_from(entry, 'UTF8')::json->'payment'->>'network'
FROM entries WHERE index = entry_index;
