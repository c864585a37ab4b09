description: The office
