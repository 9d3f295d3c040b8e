"""The session and the stages. Nothing else imports pyspark."""
